/* Preloaded into the launcher, daemons and ranks, so that this host passes for several and only loopback is used. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *) dlsym(RTLD_NEXT, #name))

/* From 5.0, a job hangs if its nodes have one name. */
int gethostname(char *name, size_t length)
{
    const char *node = getenv("COLLSWEEP_NODE");
    return snprintf(name, length, "%s", node ? node : "localhost") < 0;
}

/* From 5.0, the launcher refuses an interface that it knows to be loopback. */
int ioctl(int file, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int status = REAL(ioctl)(file, request, argument);
    if (!status && request == SIOCGIFFLAGS)
        ((struct ifreq *) argument)->ifr_flags &= ~IFF_LOOPBACK;
    return status;
}

/* Whatever interface they are given, daemons and ranks listen on all. */
int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    int family = address.__sockaddr__->sa_family;
    if (family == AF_INET && address.__sockaddr_in__->sin_addr.s_addr == INADDR_ANY) {
        struct sockaddr_in local = *address.__sockaddr_in__;
        local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return REAL(bind)(socket, &local, length);
    }
    if (family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.__sockaddr_in6__->sin6_addr)) {
        struct sockaddr_in6 local = *address.__sockaddr_in6__;
        local.sin6_addr = in6addr_loopback;
        return REAL(bind)(socket, &local, length);
    }
    return REAL(bind)(socket, address, length);
}

/* Ranks may outnumber the cores, so one that waits sleeps. */
int sched_yield(void)
{
    return usleep(100);
}
