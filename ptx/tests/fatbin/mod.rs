//! Fatbins made by hand.

/// A fatbin of one PTX entry for sm_75 that claims to unpack to `size` bytes. `flags` name its compression.
pub fn of_one_entry(packed: &[u8], flags: u64, size: u64) -> Vec<u8> {
    let (mut header, length) = ([0; 80], packed.len() as u64);
    let fields = [
        (0, 4, 0xba55_ed50),
        (6, 2, 16),
        (8, 8, 64 + length),
        (16, 2, 1),
        (20, 4, 64),
        (24, 8, length),
        (32, 4, length),
        (44, 4, 75),
        (56, 8, flags),
        (72, 8, size),
    ];
    for (offset, width, value) in fields {
        header[offset..offset + width].copy_from_slice(&u64::to_le_bytes(value)[..width]);
    }
    [&header, packed].concat()
}
