//! Checking a conda-forge feedstock.
