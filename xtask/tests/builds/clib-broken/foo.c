int foo() { return nope; }
