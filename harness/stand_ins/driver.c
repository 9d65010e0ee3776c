// libcuda for a machine whose cards can be asked about, and can run nothing.

#include "cards.h"

// Every function that is not defined here leads to this one.
__attribute__((visibility("hidden"))) int refuse(void) { return NOT_SUPPORTED; }

int cuInit(unsigned flags) {
  int count;
  return count_cards(&count);
}

int cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return SUCCESS;
}

int cuGetErrorString(int status, const char** text) {
  *text = status == SUCCESS ? "no error" : "refused by kernel-matrix's stand-in for CUDA";
  return SUCCESS;
}

int cuGetErrorName(int status, const char** text) { return cuGetErrorString(status, text); }

int cuDeviceGetCount(int* count) { return count_cards(count); }

int cuDeviceGet(int* device, int ordinal) {
  struct card card;
  *device = ordinal;
  return find_card(ordinal, &card);
}

int cuDeviceGetName(char* name, int length, int device) {
  struct card card;
  int status = find_card(device, &card);
  if (status == SUCCESS) snprintf(name, length, "%s", card.name);
  return status;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return card_attribute(value, attribute, device);
}

int cuDeviceComputeCapability(int* major, int* minor, int device) {
  card_attribute(major, 75, device);
  return card_attribute(minor, 76, device);
}

// No context is ever made.
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  struct card card;
  *flags = 0;
  *active = 0;
  return find_card(device, &card);
}

int cuCtxGetCurrent(void** context) {
  *context = NULL;
  return SUCCESS;
}
