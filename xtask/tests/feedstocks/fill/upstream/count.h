#define COUNT 1
