#include <stdlib.h>
#include <unistd.h>

/* Sleeps for the seconds in DELAY, and exits with its argument. */
int main(int count, char** arguments) {
  if (getenv("DELAY")) sleep(atoi(getenv("DELAY")));
  return count > 1 ? atoi(arguments[1]) : 0;
}
