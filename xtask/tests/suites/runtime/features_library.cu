// What `features.cu` reaches through a device link.

__constant__ int gain = 3;

__device__ int amplify(int value) { return gain * value; }
