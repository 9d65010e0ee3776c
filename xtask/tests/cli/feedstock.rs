//! feedstock
