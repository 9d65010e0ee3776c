// The cell's cards, which KERNEL_MATRIX_CARDS lists: "sm_80,sm_90a" or "gfx942".
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The runtime and the driver number these alike.
enum {
  SUCCESS = 0,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  NOT_SUPPORTED = 801,
};

// What every card has, as an A100 does.
#define MEMORY_BYTES ((size_t)40 << 30)
enum { MULTIPROCESSORS = 108, THREADS_PER_BLOCK = 1024, THREADS_PER_MULTIPROCESSOR = 2048 };
enum { SHARED_BYTES = 48 << 10, REGISTERS = 64 << 10 };

struct card {
  char name[32];
  int major, minor, warp_size;
};

static inline int find_card(int device, struct card* card) {
  const char* list = getenv("KERNEL_MATRIX_CARDS");
  if (!list || !*list) return NO_DEVICE;
  for (; device > 0 && list; --device) {
    list = strchr(list, ',');
    if (list) ++list;
  }
  if (device < 0 || !list) return INVALID_DEVICE;
  snprintf(card->name, sizeof card->name, "%.*s", (int)strcspn(list, ","), list);
  if (strncmp(card->name, "gfx", 3) == 0) {
    // The last two digits are hexadecimal and the others decimal, as in gfx90a and gfx1100.
    int digits = (int)strtol(card->name + 3, NULL, 16);
    card->major = (digits >> 12) * 10 + (digits >> 8 & 15);
    card->minor = digits >> 4 & 15;
    card->warp_size = card->major < 10 ? 64 : 32;
  } else {
    int number = atoi(card->name + strlen("sm_"));
    card->major = number / 10;
    card->minor = number % 10;
    card->warp_size = 32;
  }
  return SUCCESS;
}

static inline int count_cards(int* count) {
  struct card card;
  for (*count = 0; find_card(*count, &card) == SUCCESS;) ++*count;
  return *count ? SUCCESS : NO_DEVICE;
}

// `attribute` is a cudaDeviceAttr or a CUdevice_attribute, which have the same numbers.
static inline int card_attribute(int* value, int attribute, int device) {
  struct card card;
  int status = find_card(device, &card);
  if (status != SUCCESS) return status;
  const int known[][2] = {
      {1, THREADS_PER_BLOCK}, {8, SHARED_BYTES},     {10, card.warp_size},
      {12, REGISTERS},        {16, MULTIPROCESSORS}, {39, THREADS_PER_MULTIPROCESSOR},
      {75, card.major},       {76, card.minor},
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; ++i) {
    if (known[i][0] != attribute) continue;
    *value = known[i][1];
    return SUCCESS;
  }
  return NOT_SUPPORTED;
}
