//! Schedules compiled C onto the units and registers of a SHAVE or a LEON.
