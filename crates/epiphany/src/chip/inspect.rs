//! What a debugger may do with a board.

pub(super) use crate::system::System;

impl super::Board {
    pub(super) fn is_debugged(&self) -> bool {
        false
    }
}
