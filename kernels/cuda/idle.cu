// A kernel that does nothing, for asking the driver how blocks can be placed.
extern "C" __global__ void idle() {}
