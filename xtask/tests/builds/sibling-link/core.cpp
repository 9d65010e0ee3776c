extern "C" int foo() { return 1; }
