// A chat server on channels. Every callback runs on worker 0, so the members need no lock.
#include "example.h"

enum { MOST_MEMBERS = 64 };
static struct member { int fd; eastio_channel_t *channel; } members[MOST_MEMBERS];

static void relay(void *argument) {
    struct member *from = argument;
    char text[1024];
    ssize_t size = read(from->fd, text, sizeof text);
    for (struct member *to = members; size > 0 && to < members + MOST_MEMBERS; to++)
        if (to->channel && to != from) send(to->fd, text, size, MSG_NOSIGNAL);
    if (size > 0) return;
    check(eastio_channel_free(from->channel));
    from->channel = NULL;
    close(from->fd);
}

static void watch(eastio_iomanager_t *io, struct member *member, eastio_callback_t on_read) {
    eastio_channel_callbacks_t callbacks = {.on_read = on_read};
    check(eastio_channel_new(io, 0, member->fd, &callbacks, member, &member->channel));
    check(eastio_channel_enable(member->channel, EASTIO_READ));
}

static void admit(void *door) {
    int fd = accept(((struct member *)door)->fd, NULL, NULL);
    struct member *member = members;
    while (member < members + MOST_MEMBERS && member->channel) member++;
    if (fd < 0 || member == members + MOST_MEMBERS) return (void)close(fd);
    member->fd = fd;
    watch(eastio_iomanager_current(), member, relay);
    send(fd, "welcome", 7, MSG_NOSIGNAL);
}

int main(void) {
    eastio_iomanager_t *io;
    struct member door = {listen_on_loopback(), NULL};
    check(eastio_iomanager_new(1, false, "chat", &io));
    watch(io, &door, admit);
    int speaker = connect_to(door.fd), hearer = connect_to(door.fd);
    expect(speaker, "welcome");
    expect(hearer, "welcome");
    say(speaker, "hello");
    expect(hearer, "hello");
    close(speaker);
    close(hearer);
    check(eastio_channel_free(door.channel));
    check(eastio_iomanager_free(io));
}
