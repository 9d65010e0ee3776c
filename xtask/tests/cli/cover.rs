//! Covering a large matrix with fewer cells.
