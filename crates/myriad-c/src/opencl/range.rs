//! The work items of a launch, and how their groups are shared out.

use std::{array, ops::Range};

/// The most items in a group.
const MAX_GROUP_ITEMS: u64 = 1 << 16;
/// The most items along the first axis of a group whose size nobody has chosen.
const DEFAULT_GROUP_WIDTH: u64 = 64;
/// The most items along an axis, and the most groups. Kernels keep their ids in an `int`.
const MAX_COUNT: u64 = i32::MAX as u64;

/// The sizes of a launch, in three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkSizes {
    /// How many dimensions were given.
    pub dimensions: u32,
    /// The items of a group.
    pub local: [u32; 3],
    /// The groups.
    pub groups: [u32; 3],
}

impl WorkSizes {
    /// `required` is the kernel's `reqd_work_group_size`.
    pub(super) fn new(
        global: &[u64],
        local: Option<&[u64]>,
        required: Option<[u32; 3]>,
    ) -> Result<Self, String> {
        for (kind, sizes) in [("global", global), ("local", local.unwrap_or(global))] {
            if !(1..=3).contains(&sizes.len())
                || sizes.iter().any(|it| !(1..=MAX_COUNT).contains(it))
            {
                return Err(format!(
                    "the {kind} size must be one, two or three numbers from 1 to {MAX_COUNT}, not {sizes:?}"
                ));
            } else if sizes.len() != global.len() {
                return Err(format!(
                    "the local size {sizes:?} and the global size {global:?} differ in their dimensions"
                ));
            }
        }
        let padded =
            |sizes: &[u64]| array::from_fn::<_, 3, _>(|axis| *sizes.get(axis).unwrap_or(&1));
        let (items, required) = (padded(global), required.map(|sizes| sizes.map(u64::from)));
        let widest = (1..=DEFAULT_GROUP_WIDTH).rfind(|&width| items[0].is_multiple_of(width));
        let local = local.map(padded).or(required).unwrap_or([widest.unwrap_or(1), 1, 1]);
        let groups: [u64; 3] = array::from_fn(|axis| items[axis] / local[axis].max(1));
        let count = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        if let Some(required) = required.filter(|&required| required != local) {
            Err(format!("the kernel requires a local size of {required:?}, not {local:?}"))
        } else if (0..3).any(|axis| groups[axis] * local[axis] != items[axis]) {
            Err(format!("the global size {items:?} is not a multiple of the local size {local:?}"))
        } else if count(local) > MAX_GROUP_ITEMS {
            Err(format!(
                "the local size {local:?} has over {MAX_GROUP_ITEMS} items, which is the most"
            ))
        } else if count(groups) > MAX_COUNT {
            Err(format!("the global size {items:?} has over {MAX_COUNT} groups, which is the most"))
        } else {
            let [local, groups] = [local, groups].map(|sizes| sizes.map(|size| size as u32));
            Ok(Self { dimensions: global.len() as u32, local, groups })
        }
    }

    /// The number of items in a group.
    pub fn group_items(&self) -> u32 {
        self.local.iter().product()
    }

    /// The number of groups.
    pub fn group_count(&self) -> u32 {
        self.groups.iter().product()
    }

    /// The groups of each SHAVE that has any. They are numbered with the first axis fastest.
    pub(super) fn shares(&self, shaves: usize) -> impl Iterator<Item = Range<u32>> {
        let count = u64::from(self.group_count());
        let shaves = count.min(shaves as u64);
        let start = move |shave| (count * shave / shaves) as u32;
        (0..shaves).map(move |shave| start(shave)..start(shave + 1))
    }

    /// The ids of the group with this number.
    pub(super) fn group_ids(&self, number: u32) -> [u32; 3] {
        let [x, y, _] = self.groups;
        [number % x, number / x % y, number / x / y]
    }
}
