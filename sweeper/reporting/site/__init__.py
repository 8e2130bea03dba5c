"""What an administrator installs: the files of each swept layout, a launcher that picks among them, and modules."""
