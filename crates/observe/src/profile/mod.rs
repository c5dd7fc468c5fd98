//! Says where the cycles go.
