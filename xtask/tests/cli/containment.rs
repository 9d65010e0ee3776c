//! What a subject can reach, and the limits on its size.
