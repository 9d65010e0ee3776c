//! Reading a conda-forge feedstock.
