int f() { return nope; }
