//! The host's side of the work: lane arithmetic, with one vector instruction for many cores.
//!
//! Nothing here knows about time. Every path gives the same bits.

mod alu;
mod codes;
mod dot;
#[cfg(target_arch = "x86_64")]
mod halves;
mod math;
mod moves;
mod slots;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::{
    cell::{Cell, OnceCell, RefCell},
    ops::{Deref, DerefMut},
};

pub use alu::Rounding;
pub(crate) use alu::{
    Addend, Binary, Ternary, Unary, binary, ternary, unary, wide_add, wide_scale,
};
use bytemuck::{Pod, Zeroable};
pub(crate) use codes::LaneCodes;
pub(crate) use dot::{Product, accumulate};
pub(crate) use moves::{
    Rectangle, Tap, copy_strided, fill, fill_partitions, gather_tap, interleave, narrow, widen,
};
pub(crate) use slots::add_slot;

/// The host's vector instructions, from the plainest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[doc(hidden)]
pub enum HostVectors {
    /// Those of every host of this architecture.
    Portable,
    /// AVX2.
    Avx2,
    /// AVX-512 with VNNI.
    Avx512,
}

/// Vector instructions that this host is known to have.
#[derive(Clone, Copy)]
pub(crate) struct Vectors(HostVectors);

impl Vectors {
    fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") {
                let wide = has!("avx512f") && has!("avx512bw") && has!("avx512dq");
                let wide = wide && has!("avx512vl") && has!("avx512vnni");
                return Self(if wide { HostVectors::Avx512 } else { HostVectors::Avx2 });
            }
        }
        Self(HostVectors::Portable)
    }
}

/// Compiles a function once for each of [`HostVectors`], and adds a first parameter to choose one.
macro_rules! multiversion {
    ($(#[$meta:meta])* fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $body:block) => {
        $(#[$meta])*
        #[inline]
        pub(crate) fn $name(vectors: $crate::host::Vectors, $($parameter: $type),*) {
            #[inline(always)]
            fn body($($parameter: $type),*) $body

            #[inline(never)]
            fn portable($($parameter: $type),*) {
                body($($parameter),*)
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2")]
            fn avx2($($parameter: $type),*) {
                body($($parameter),*)
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
            fn avx512($($parameter: $type),*) {
                body($($parameter),*)
            }

            match vectors.0 {
                // SAFETY: a `Vectors` names only instructions that were detected on this host.
                #[cfg(target_arch = "x86_64")]
                $crate::HostVectors::Avx512 => unsafe { avx512($($parameter),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                $crate::HostVectors::Avx2 => unsafe { avx2($($parameter),*) },
                _ => portable($($parameter),*),
            }
        }
    };
}
pub(crate) use multiversion;

/// Lanes in the widest host vector.
pub(crate) const BLOCK: usize = 16;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([i32; BLOCK]);

// SAFETY: a `CacheLine` is sixteen integers, which fill its 64 bytes with no padding.
unsafe impl Zeroable for CacheLine {}
// SAFETY: as above.
unsafe impl Pod for CacheLine {}

/// 32-bit words, aligned for the host's vectors. Reused buffers keep their old contents.
#[derive(Default)]
pub(crate) struct Lanes(Box<[CacheLine]>);

impl Lanes {
    fn zeros(len: usize) -> Self {
        Self(vec![CacheLine::zeroed(); len.div_ceil(BLOCK)].into())
    }
}

impl Deref for Lanes {
    type Target = [i32];

    #[inline]
    fn deref(&self) -> &[i32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Lanes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [i32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The host's resources for one chip.
pub(crate) struct Host {
    vectors: Cell<Vectors>,
    lanes: usize,
    /// Spare buffers of one word for each core, the border included.
    spare: RefCell<Vec<Lanes>>,
    /// Spare buffers of any size.
    spare_scratch: RefCell<Vec<Lanes>>,
    threads: usize,
    pool: OnceCell<Option<rayon::ThreadPool>>,
}

impl Host {
    pub fn new(lanes: usize, threads: usize) -> Self {
        Self {
            vectors: Cell::new(Vectors::detect()),
            lanes,
            spare: RefCell::default(),
            spare_scratch: RefCell::default(),
            threads,
            pool: OnceCell::new(),
        }
    }

    #[inline]
    pub fn vectors(&self) -> Vectors {
        self.vectors.get()
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn limit_vectors(&self, most: HostVectors) -> HostVectors {
        self.vectors.set(Vectors(Vectors::detect().0.min(most)));
        self.vectors().0
    }

    #[inline]
    pub fn take_lanes(&self) -> Lanes {
        self.spare.borrow_mut().pop().unwrap_or_else(|| Lanes::zeros(self.lanes))
    }

    #[inline]
    pub fn return_lanes(&self, lanes: Lanes) {
        self.spare.borrow_mut().push(lanes);
    }

    /// A buffer of at least `len` words.
    pub fn take_scratch(&self, len: usize) -> Lanes {
        let mut spare = self.spare_scratch.borrow_mut();
        let fitting = (0..spare.len()).filter(|&index| spare[index].len() >= len);
        match fitting.min_by_key(|&index| spare[index].len()) {
            Some(smallest) => spare.swap_remove(smallest),
            None => Lanes::zeros(len),
        }
    }

    pub fn return_scratch(&self, scratch: Lanes) {
        const MOST_KEPT: usize = 12;
        let mut spare = self.spare_scratch.borrow_mut();
        if spare.len() == MOST_KEPT {
            spare.remove(0);
        }
        spare.push(scratch);
    }

    /// Threads besides the caller's, started on first use. `None` if there are to be none.
    fn pool(&self) -> Option<&rayon::ThreadPool> {
        const MOST_THREADS: usize = 16;
        let start = || {
            let count = self.threads.min(MOST_THREADS) - 1;
            (count > 0).then(|| rayon::ThreadPoolBuilder::new().num_threads(count).build().ok())?
        };
        self.pool.get_or_init(start).as_ref()
    }
}
