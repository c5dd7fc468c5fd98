//! Simulator and kernel library for the quadric EPU.
