//! Leaves out of preprocessed C++ the library declarations that nothing can reach.
