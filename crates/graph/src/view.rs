//! Strided views of flat, row-major buffers.

/// The elements at `offset + Σ index[d] * strides[d]`, in row-major order of `dims`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub offset: usize,
    pub dims: Vec<usize>,
    pub strides: Vec<isize>,
}

impl View {
    /// The whole of a buffer of that shape.
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { offset: 0, dims: shape.to_vec(), strides }
    }

    /// A buffer of `shape` repeated, by NumPy's rules, to fill `target`.
    pub fn broadcast(shape: &[usize], target: &[usize]) -> Self {
        let mut strides = vec![0; target.len()];
        let own = Self::dense(shape).strides;
        for ((stride, &size), own) in
            strides.iter_mut().rev().zip(shape.iter().rev()).zip(own.into_iter().rev())
        {
            *stride = if size == 1 { 0 } else { own };
        }
        Self { offset: 0, dims: target.to_vec(), strides }
    }

    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    /// Keeps `count` positions along `axis`, from `start` and `step` apart.
    pub fn slice(mut self, axis: usize, start: usize, count: usize, step: isize) -> Self {
        if count > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        self.dims[axis] = count;
        self.strides[axis] *= if count > 1 { step } else { 1 };
        self
    }

    pub fn permute(&self, order: &[usize]) -> Self {
        Self {
            offset: self.offset,
            dims: order.iter().map(|&axis| self.dims[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
        }
    }

    /// The same elements with as few axes as possible, and at least one.
    pub fn simplified(&self) -> Self {
        let mut views = [self.clone()];
        Self::simplify_together(&mut views);
        let [view] = views;
        view
    }

    /// Drops and merges axes of views with equal `dims`, wherever all of them allow it.
    pub fn simplify_together(views: &mut [Self]) {
        let mut axis = views[0].dims.len();
        while axis > 0 {
            axis -= 1;
            let size = views[0].dims[axis];
            let joins_next = |view: &Self| {
                view.dims.get(axis + 1).is_some_and(|&next| {
                    view.strides[axis] == view.strides[axis + 1] * next as isize
                })
            };
            if size == 1 || views.iter().all(joins_next) {
                for view in views.iter_mut() {
                    view.dims.remove(axis);
                    view.strides.remove(axis);
                    if size != 1 {
                        view.dims[axis] *= size;
                    }
                }
            }
        }
        for view in views.iter_mut().filter(|view| view.dims.is_empty()) {
            (view.dims, view.strides) = (vec![1], vec![1]);
        }
    }

    /// Whether the elements lie side by side, in order.
    pub fn is_contiguous(&self) -> bool {
        self.simplified().strides == [1]
    }

    /// The range of the buffer that holds every element of a non-empty view.
    pub fn span(&self) -> std::ops::Range<usize> {
        let reaches = || self.dims.iter().zip(&self.strides).map(|(&n, &s)| (n as isize - 1) * s);
        let below: isize = reaches().filter(|&reach| reach < 0).sum();
        let above: isize = reaches().filter(|&reach| reach > 0).sum();
        self.offset.wrapping_add_signed(below)..self.offset.wrapping_add_signed(above) + 1
    }

    /// Calls `visit(start, count, step)` for each run along the last axis, in order.
    pub fn for_each_run(&self, mut visit: impl FnMut(usize, usize, isize)) {
        if self.len() == 0 {
            return;
        }
        let Self { offset: mut start, dims, strides } = self.simplified();
        let last = dims.len() - 1;
        let mut index = vec![0; last];
        'runs: loop {
            visit(start, dims[last], strides[last]);
            for axis in (0..last).rev() {
                index[axis] += 1;
                start = start.wrapping_add_signed(strides[axis]);
                if index[axis] < dims[axis] {
                    continue 'runs;
                }
                index[axis] = 0;
                start = start.wrapping_add_signed(-strides[axis] * dims[axis] as isize);
            }
            return;
        }
    }

    /// Calls `visit` with the position of each element, in order.
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        self.for_each_run(|start, count, step| {
            (0..count as isize).for_each(|i| visit(start.wrapping_add_signed(i * step)));
        });
    }

    /// The elements that this view selects from `source`.
    pub fn read<T: Copy>(&self, source: &[T]) -> Vec<T> {
        let mut elements = Vec::with_capacity(self.len());
        self.for_each_run(|start, count, step| match step {
            0 => elements.resize(elements.len() + count, source[start]),
            1 => elements.extend_from_slice(&source[start..start + count]),
            _ => elements
                .extend((0..count as isize).map(|i| source[start.wrapping_add_signed(i * step)])),
        });
        elements
    }

    /// Stores `elements` at this view's positions in `target`.
    pub fn write<T: Copy>(&self, elements: &[T], target: &mut [T]) {
        let mut next = 0;
        self.for_each(|position| {
            target[position] = elements[next];
            next += 1;
        });
    }
}

/// The shape that NumPy's rules give to two operands, if they fit together.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let size = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own])
    };
    (0..rank)
        .map(|axis| match (size(a, axis), size(b, axis)) {
            (1, other) | (other, 1) => Some(other),
            (first, second) => (first == second).then_some(first),
        })
        .collect()
}

/// `shape` as `[everything before axis, that axis, everything after]`.
pub fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_read_as_numpy_slices_do() {
        let source: Vec<i32> = (0..24).collect();
        // a.reshape(2, 3, 4)[:, ::-2, 1:3].transpose(2, 0, 1)
        let view = View::dense(&[2, 3, 4]).slice(1, 2, 2, -2).slice(2, 1, 2, 1).permute(&[2, 0, 1]);
        assert_eq!(view.read(&source), [9, 1, 21, 13, 10, 2, 22, 14]);
        assert_eq!(view.span(), 1..23);
        assert_eq!(View::broadcast(&[2, 1], &[2, 2, 2]).read(&source), [0, 0, 1, 1, 0, 0, 1, 1]);
    }

    #[test]
    fn axes_merge_only_where_every_view_allows() {
        let mut views = [View::dense(&[1, 4, 5, 6]), View::broadcast(&[4, 1, 1], &[1, 4, 5, 6])];
        View::simplify_together(&mut views);
        assert_eq!(views[1], View { offset: 0, dims: vec![4, 30], strides: vec![1, 0] });
    }
}
