//! Readers and writers for Matrix Market, NumPy and CSV files.
