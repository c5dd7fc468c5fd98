//! Runs e-hal host programs against a simulated Parallella board.
