//! Views and access patterns put the right elements in the right cores.

use corefield_epu::*;

use crate::support::*;

#[test]
fn tiles_follow_each_order() {
    let epu = chip("q8", &[]);
    let name = |tile: Tile| 100 * tile.channel + 10 * (tile.row / 8) + tile.col / 8;
    for (order, expected) in [
        (Order::ChannelRowCol, [0, 1, 10, 11, 100, 101, 110, 111]),
        (Order::ChannelColRow, [0, 10, 1, 11, 100, 110, 101, 111]),
        (Order::RowColChannel, [0, 100, 1, 101, 10, 110, 11, 111]),
        (Order::ColRowChannel, [0, 100, 10, 110, 1, 101, 11, 111]),
        (Order::RowChannelCol, [0, 1, 100, 101, 10, 11, 110, 111]),
        (Order::ColChannelRow, [0, 10, 100, 110, 1, 11, 101, 111]),
    ] {
        assert_eq!(epu.tiles([1, 2, 9, 16], order).map(name).collect::<Vec<_>>(), expected);
        let source = epu.load(&counting([2, 3, 9, 7])).unwrap();
        let values = epu.fetch_all(&source, order, Flow::new()).unwrap();
        let copy = epu.allocate(source.shape()).unwrap();
        epu.write_all(&copy, order, &values).unwrap();
        assert_eq!(epu.store(&copy).unwrap().to_vec().unwrap(), source.peek().unwrap());
    }
}

#[test]
fn strides_offsets_and_edges_reach_the_border_too() {
    let mut rng = fastrand::Rng::with_seed(5);
    let epu = chip("q16", &["grid.size=5"]);
    for _ in 0..2000 {
        let sizes = [rng.i32(1..20), rng.i32(1..20)];
        let source = epu.load(&counting([1, 1, sizes[0] as usize, sizes[1] as usize])).unwrap();
        let (stride, offset) =
            ([rng.u16(1..4), rng.u16(1..4)], [rng.i32(-20..20), rng.i32(-20..20)]);
        let edge = rng.choice([Edge::Constant(-1), Edge::Replicate, Edge::Mirror]).unwrap();
        let flow = Flow::new()
            .border(true)
            .edge(edge)
            .stride(stride[0], stride[1])
            .offset(offset[0], offset[1]);
        let value = epu.fetch(&source, Tile { col: 5, ..Tile::default() }, flow).unwrap();
        let place = |axis: usize, core: i32| {
            let (mut at, last) = (core * i32::from(stride[axis]) + offset[axis], sizes[axis] - 1);
            while !(0..=last).contains(&at) {
                at = match edge {
                    Edge::Mirror if last > 0 => {
                        if at < 0 {
                            -at
                        } else {
                            2 * last - at
                        }
                    }
                    Edge::Constant(_) => return None,
                    _ => at.clamp(0, last),
                };
            }
            Some(at)
        };
        let corners =
            [(value.north().north().west().west(), -2), (value.south().south().east().east(), 2)];
        for (corner, shift) in corners {
            let element = |core: i32| {
                Some(place(0, core / 5 + shift)? * sizes[1] + place(1, 5 + core % 5 + shift)?)
            };
            assert_eq!(
                grid(&epu, &corner),
                (0..25).map(|core| element(core).unwrap_or(-1)).collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn a_write_keeps_to_its_region_and_its_mask() {
    let epu = chip("q8", &[]);
    let tensor = epu.load(&Ddr::<u8>::zeros([1, 1, 3, 5]).unwrap()).unwrap();
    let region = tensor.region([0..1, 0..1, 1..3, 1..4]).unwrap();
    epu.when(&epu.col().ne(1), || epu.write(&region, Tile::default(), &epu.splat(7))).unwrap();
    epu.when(&epu.col().eq(4), || epu.write_run(&tensor, Run::new(0..5), &epu.splat(9))).unwrap();
    assert_eq!(tensor.peek().unwrap(), [0, 0, 0, 0, 9, 0, 7, 0, 7, 0, 0, 7, 0, 7, 0]);
}

#[test]
fn views_pick_what_numpy_would() {
    let tensor = counting([1, 2, 3, 4]);
    let elements = |view: Result<Ddr<i32>>| view.unwrap().into_vec().unwrap();
    let stepped = tensor.step([1, 1, 2, 3]);
    assert_eq!(elements(stepped.clone()), [0, 3, 8, 11, 12, 15, 20, 23]);
    assert_eq!(elements(stepped.unwrap().permute([0, 3, 1, 2])), [0, 8, 12, 20, 3, 11, 15, 23]);
    let columns = tensor.slice(3, 1..2).unwrap();
    assert_eq!(elements(columns.reshape([3, 1, 1, 2])), [1, 5, 9, 13, 17, 21]);
    assert_eq!(elements(columns.slice(2, 0..1).unwrap().expand([1, 2, 1, 2])), [1, 1, 13, 13]);
    assert_eq!(elements(tensor.strided(20, [1, 1, 3, 2], [0, 0, 1, 1])), [20, 21, 21, 22, 22, 23]);
    for refused in [
        tensor.slice(3, 0..3).unwrap().reshape([1, 1, 1, 18]),
        tensor.reshape([1, 1, 5, 5]),
        tensor.slice(2, 2..4),
        tensor.slice(4, 0..1),
        tensor.step([1, 0, 1, 1]),
        tensor.permute([0, 1, 1, 2]),
        tensor.expand([1, 4, 3, 4]),
        tensor.strided(21, [1, 1, 3, 2], [0, 0, 1, 1]),
        columns.strided(0, [1; 4], [1; 4]),
        Ddr::zeros([1 << 40, 1 << 40, 0, 1]),
        Ddr::from_vec([1, 1, 2, 2], vec![1]),
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Argument);
    }
}

#[test]
fn dma_follows_any_pair_of_views() {
    let (epu, mut rng) = (chip("q8", &[]), fastrand::Rng::with_seed(6));
    for _ in 0..500 {
        let mut view = |tensor: Ddr<i32>| {
            let mut axes = [0, 1, 2, 3];
            rng.shuffle(&mut axes);
            let steps = [(); 4].map(|()| rng.usize(1..3));
            tensor.permute(axes).unwrap().step(steps).unwrap()
        };
        let (source, target) = (view(counting([4; 4])), view(Ddr::zeros([4; 4]).unwrap()));
        let region = [(); 4].map(|()| 0..rng.usize(1..3));
        let (source, target) =
            (source.region(region.clone()).unwrap(), target.region(region).unwrap());
        let on_chip = epu.load(&source).unwrap();
        epu.copy_out(&on_chip, &target).unwrap();
        assert_eq!(on_chip.peek().unwrap(), source.to_vec().unwrap());
        assert_eq!(target.to_vec().unwrap(), source.to_vec().unwrap());
    }
}

#[test]
fn the_bus_deals_rows_to_partitions() {
    let epu = chip("q16", &["grid.size=4"]);
    let source = epu.load(&counting([1, 1, 3, 10])).unwrap();
    epu.stage(&source.region([0..1, 0..1, 1..3, 4..5]).unwrap()).unwrap();
    epu.stage_run(&source, Run::new(7..9).rows(3, 10).partitions(2)).unwrap();
    for [top, bottom] in [[14, 14], [24, 24], [7, 17], [8, 18], [27, 0], [28, 0]] {
        assert_eq!(grid(&epu, &epu.pop::<i32>().unwrap()), [[top; 8], [bottom; 8]].concat());
    }
}

#[test]
fn inactive_cores_do_not_mac() {
    let epu = chip("q16", &["grid.size=2"]);
    let load =
        |shape, data: &[i8]| epu.load(&Ddr::from_vec(shape, data.to_vec()).unwrap()).unwrap();
    let (input, window) = (load([1, 1, 1, 5], &[1, 2, 3, 4, 5]), Window::new([1, 2]));
    let patches = epu.fetch_patches(&input, &window, Run::new(0..4), 0..2, 0).unwrap();
    epu.stage(&load([1, 1, 1, 2], &[10, -1])).unwrap();
    let mut sums = [Accumulator::from(epu.row() + 100)];
    epu.when(&epu.core_index().ne(2), || epu.mac(&mut sums, &patches)).unwrap();
    assert_eq!(grid(&epu, &sums.map(Accumulator::into_low)[0]), [108, 117, 101, 136]);
}

#[test]
fn gather_and_scatter_use_each_core_s_index() {
    let epu = chip("q16", &["grid.size=2"]);
    let source = epu.load(&counting([1, 1, 3, 4])).unwrap().permute([0, 1, 3, 2]).unwrap();
    let index = epu.core_index() * 5;
    let found = epu.when(&index.lt(12), || epu.gather(&source, &index)).unwrap();
    assert_eq!(grid(&epu, &found), [0, 9, 7, 0]);
    epu.scatter(&source, &epu.col(), &(epu.core_index() - 10)).unwrap();
    assert_eq!(source.peek().unwrap()[..3], [-8, -7, 8]);
}

#[test]
fn a_loaded_tensor_and_its_source_do_not_see_each_others_writes() {
    let epu = chip("q8", &[]);
    let (shape, counted) = ([1, 1, 8, 8], Vec::from_iter(0..64));
    let source = counting(shape);
    let [first, second] = [(); 2].map(|()| epu.load(&source).unwrap());
    epu.write(&first, Tile::default(), &epu.splat(7)).unwrap();
    assert_eq!(source.peek().unwrap(), counted);
    epu.copy_out(&first, &source).unwrap();
    assert_eq!((source.peek().unwrap(), second.peek().unwrap()), (vec![7; 64], counted));
}
