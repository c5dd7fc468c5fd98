//! Readers and writers for PNG, JPEG and PNM pictures.
