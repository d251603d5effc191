/* IPv4 with ICMP, UDP and TCP, without an operating system, statistics or assertions. */
#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_STATS 0
#define LWIP_NOASSERT

#define LWIP_ARP 0
#define LWIP_NETIF_LOOPBACK 1
#define LWIP_HAVE_LOOPIF 1

#define MEM_ALIGNMENT __SIZEOF_POINTER__
#define MEM_SIZE 16000
#define TCP_SND_BUF (4 * TCP_MSS)
