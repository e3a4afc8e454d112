//! rust-vmm's `vm-memory` behind a C interface, for the memslot suite. Each call does a whole loop,
//! so the crate is inlined as it would be in a Rust VMM.

use std::slice;
use std::sync::atomic::Ordering;
use std::sync::Arc;
use vm_memory::{
    Bytes, GuestAddress, GuestAddressSpace, GuestMemoryAtomic, GuestMemoryBackend, GuestMemoryMmap,
    GuestRegionMmap, MmapRegion,
};

type Memory = GuestMemoryAtomic<GuestMemoryMmap>;

#[repr(C)]
pub struct Region {
    address: u64,
    size: usize,
    host: *mut u8,
}

unsafe fn borrow(region: &Region) -> GuestRegionMmap {
    let mapping = MmapRegion::build_raw(region.host, region.size, 0, 0).unwrap();
    GuestRegionMmap::new(mapping, GuestAddress(region.address)).unwrap()
}

unsafe fn sum(addresses: *const u64, count: usize, each: impl Fn(GuestAddress) -> u64) -> u64 {
    slice::from_raw_parts(addresses, count)
        .iter()
        .fold(0, |total, &address| total.wrapping_add(each(GuestAddress(address))))
}

#[no_mangle]
pub unsafe extern "C" fn peer_new(regions: *const Region, count: usize) -> Box<Memory> {
    let regions = slice::from_raw_parts(regions, count).iter().map(|region| borrow(region));
    Box::new(Memory::new(GuestMemoryMmap::from_regions(regions.collect()).unwrap()))
}

#[no_mangle]
pub extern "C" fn peer_free(_memory: Box<Memory>) {}

#[no_mangle]
pub unsafe extern "C" fn peer_translate(memory: &Memory, addresses: *const u64, count: usize) -> u64 {
    let map = memory.memory();
    sum(addresses, count, |address| map.get_host_address(address).unwrap() as u64)
}

#[no_mangle]
pub unsafe extern "C" fn peer_read_obj(memory: &Memory, addresses: *const u64, count: usize) -> u64 {
    sum(addresses, count, |address| memory.memory().read_obj(address).unwrap())
}

#[no_mangle]
pub unsafe extern "C" fn peer_load(memory: &Memory, addresses: *const u64, count: usize) -> u64 {
    sum(addresses, count, |address| memory.memory().load(address, Ordering::Relaxed).unwrap())
}

#[no_mangle]
pub unsafe extern "C" fn peer_insert(memory: &Memory, region: &Region) {
    let writer = memory.lock().unwrap();
    let next = memory.memory().insert_region(Arc::new(borrow(region))).unwrap();
    writer.replace(next);
}

#[no_mangle]
pub extern "C" fn peer_remove(memory: &Memory, region: &Region) {
    let writer = memory.lock().unwrap();
    let (next, _) = memory
        .memory()
        .remove_region(GuestAddress(region.address), region.size as u64)
        .unwrap();
    writer.replace(next);
}
