#include <eastio.h>
#include <stdio.h>

int main(void) { return puts(eastio_version()) < 0; }
