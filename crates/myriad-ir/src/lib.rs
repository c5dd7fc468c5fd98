//! The form that compiled C takes on the simulated Myriad.
