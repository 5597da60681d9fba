/* A library whose fork handler waits for its worker thread, as gRPC's does. The worker allocates
 * before it comes to rest, and rests inside the loader's lock. */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static sem_t wanted, resting, forked;

static void allocate(void) {
    for (int i = 0; i < 64; i++) {
        void *volatile block = malloc(100000);
        free(block);
    }
}

static int rest(struct dl_phdr_info *info, size_t size, void *unused) {
    sem_post(&resting);
    sem_wait(&forked);
    return 1;
}

static void *work(void *unused) {
    for (;;) {
        sem_wait(&wanted);
        allocate();
        dl_iterate_phdr(rest, NULL);
    }
}

static void before(void) {
    sem_post(&wanted);
    sem_wait(&resting);
}

static void in_parent(void) { sem_post(&forked); }

void start(void) {
    pthread_t thread;
    sem_init(&wanted, 0, 0);
    sem_init(&resting, 0, 0);
    sem_init(&forked, 0, 0);
    pthread_atfork(before, in_parent, allocate);
    pthread_create(&thread, NULL, work, NULL);
}
