//! own_cases
