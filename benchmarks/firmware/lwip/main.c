/* Run UDP and TCP echo servers and their clients on lwIP's own loopback interface. */
#include <string.h>

#include "lwip/init.h"
#include "lwip/netif.h"
#include "lwip/tcp.h"
#include "lwip/timeouts.h"
#include "lwip/udp.h"
#include "runtime.h"

enum { SIZE = 20000, DATAGRAM = 300, ECHO_PORT = 7, CLOSED_PORT = 9 };
static char text[SIZE];
static size_t sent, echoed;
static u32_t now;
static err_t last_error;
static ip_addr_t address;

u32_t sys_now(void) { return now; }

static void run_for(u32_t milliseconds) {
    for (u32_t end = now + milliseconds; now < end; now += 50) {
        netif_poll_all();
        sys_check_timeouts();
    }
}

static void check_echo(struct pbuf *packet) {
    CHECK(pbuf_memcmp(packet, 0, text + echoed, packet->tot_len) == 0);
    echoed += packet->tot_len;
    digest_number(packet->tot_len);
    digest_number(now);
    pbuf_free(packet);
}

static void udp_serve(void *unused, struct udp_pcb *pcb, struct pbuf *packet,
                      const ip_addr_t *sender, u16_t port) {
    CHECK(udp_sendto(pcb, packet, sender, port) == ERR_OK);
    pbuf_free(packet);
}

static void udp_answered(void *unused, struct udp_pcb *pcb, struct pbuf *packet,
                         const ip_addr_t *sender, u16_t port) {
    check_echo(packet);
}

static void udp_exchange(void) {
    struct udp_pcb *server = udp_new(), *client = udp_new();
    CHECK(server && client && udp_bind(server, &address, ECHO_PORT) == ERR_OK);
    CHECK(udp_connect(client, &address, ECHO_PORT) == ERR_OK);
    udp_recv(server, udp_serve, NULL);
    udp_recv(client, udp_answered, NULL);
    for (int number = 0; number <= 10; number++) {
        if (number == 10)
            udp_remove(server); /* ICMP answers the last datagram. */
        struct pbuf *packet = pbuf_alloc(PBUF_TRANSPORT, DATAGRAM, PBUF_RAM);
        CHECK(packet && pbuf_take(packet, text + echoed, DATAGRAM) == ERR_OK);
        CHECK(udp_send(client, packet) == ERR_OK);
        pbuf_free(packet);
        run_for(100);
    }
    CHECK(echoed == 10 * DATAGRAM);
    udp_remove(client);
}

static err_t tcp_serve(void *unused, struct tcp_pcb *pcb, struct pbuf *packet, err_t error) {
    static char buffer[TCP_WND];
    if (!packet)
        return tcp_close(pcb);
    u16_t size = pbuf_copy_partial(packet, buffer, sizeof buffer, 0);
    if (tcp_write(pcb, buffer, size, TCP_WRITE_FLAG_COPY) != ERR_OK)
        return ERR_MEM; /* lwIP offers the packet again later. */
    tcp_recved(pcb, size);
    pbuf_free(packet);
    return ERR_OK;
}

static err_t tcp_welcome(void *unused, struct tcp_pcb *pcb, err_t error) {
    tcp_recv(pcb, tcp_serve);
    return error;
}

static err_t tcp_send_more(void *unused, struct tcp_pcb *pcb, u16_t acknowledged) {
    u16_t size = LWIP_MIN(SIZE - sent, LWIP_MIN(tcp_sndbuf(pcb), 700u));
    if (size && tcp_write(pcb, text + sent, size, 0) == ERR_OK)
        sent += size;
    return tcp_output(pcb);
}

static err_t tcp_connected(void *unused, struct tcp_pcb *pcb, err_t error) {
    return tcp_send_more(NULL, pcb, 0);
}

static err_t tcp_answered(void *unused, struct tcp_pcb *pcb, struct pbuf *packet, err_t error) {
    if (!packet)
        return ERR_OK;
    tcp_recved(pcb, packet->tot_len);
    check_echo(packet);
    return echoed == SIZE ? tcp_close(pcb) : ERR_OK;
}

static void tcp_failed(void *unused, err_t error) { last_error = error; }

static void tcp_call(u16_t port) {
    struct tcp_pcb *client = tcp_new();
    CHECK(client);
    tcp_recv(client, tcp_answered);
    tcp_sent(client, tcp_send_more);
    tcp_err(client, tcp_failed);
    CHECK(tcp_connect(client, &address, port, tcp_connected) == ERR_OK);
    run_for(130000); /* Long enough for TIME-WAIT to end. */
}

static void tcp_exchange(void) {
    struct tcp_pcb *server = tcp_new();
    CHECK(server && tcp_bind(server, IP_ADDR_ANY, ECHO_PORT) == ERR_OK);
    CHECK(server = tcp_listen(server));
    tcp_accept(server, tcp_welcome);
    echoed = 0;
    tcp_call(ECHO_PORT);
    CHECK(echoed == SIZE && last_error == ERR_OK);
    tcp_call(CLOSED_PORT);
    CHECK(last_error == ERR_RST && tcp_close(server) == ERR_OK);
}

int main(void) {
    sample_text(text, SIZE);
    lwip_init();
    CHECK(ipaddr_aton("127.0.0.1", &address));
    digest_string(ipaddr_ntoa(&address));
    udp_exchange();
    tcp_exchange();
    return report();
}
