from tests.sweeper.verification.conftest import library  # noqa: F401
