// getaddrinfo parks. The name server is a mock on loopback that answers nobody until all have asked.
#include "check.h"
#include <netdb.h>
#include <nss.h>
#include <resolv.h>

enum { THREADS = 100, FIRST_LABEL = 13 };
static struct sockaddr_in mock_address;

static void *resolve_own_name(void *index) {
    MUST(res_init());
    _res.nscount = 1;
    _res.nsaddr_list[0] = mock_address;
    _res.options = RES_INIT | RES_RECURSE | RES_NORELOAD;
    _res.retrans = 60;
    char name[32];
    snprintf(name, sizeof name, "%d.test.", AS_INT(index));
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    CHECK_EQ(getaddrinfo(name, NULL, &hints, &found), 0);
    CHECK_EQ(ntohl(((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr), 0x7f000100 + AS_INT(index));
    freeaddrinfo(found);
    return NULL;
}

typedef struct { char bytes[256]; size_t length; struct sockaddr_in client; } Query;

// Says that N.test is 127.0.1.N.
static void answer(int server, Query *query) {
    const unsigned char record[] = {0xc0, 12, 0, T_A, 0, C_IN, 0, 0, 0, 60, 0, 4,
                                    127,  0,  1, atoi(query->bytes + FIRST_LABEL)};
    HEADER *header = (HEADER *)query->bytes;
    header->qr = header->ra = 1;
    header->ancount = htons(1);
    memcpy(query->bytes + query->length, record, sizeof record);
    MUST(sendto(server, query->bytes, query->length + sizeof record, 0, (struct sockaddr *)&query->client,
                sizeof query->client));
}

TEST(a_hundred_lookups_get_their_own_answers) {
    static Query queries[THREADS];
    socklen_t length = sizeof mock_address;
    int server = bound_socket(AF_INET, SOCK_DGRAM);
    MUST(getsockname(server, (struct sockaddr *)&mock_address, &length));
    MUST(__nss_configure_lookup("hosts", "dns"));
    pthread_t *threads = spawn_all(THREADS, resolve_own_name);
    for (Query *query = queries; query < queries + THREADS; query++)
        query->length = MUST(recvfrom(server, query->bytes, 128, 0, (struct sockaddr *)&query->client, &length));
    wait_until_blocked();
    check_few_kernel_threads();
    for (int i = THREADS - 1; i >= 0; i--) answer(server, &queries[i]);
    join_all(threads, THREADS);
}
