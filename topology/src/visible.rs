//! `CUDA_VISIBLE_DEVICES`, read by CUDA's rules.

/// A list that names a device twice, which CUDA refuses whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepeatedDevice;

/// A UUID as NVIDIA's tools print it.
pub fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &hex[range]);
    format!("GPU-{}", groups.join("-"))
}

/// The devices that `list` shows, in its order, as indices into `uuids`.
///
/// The entries are all ordinals or all UUID prefixes. The first that names no
/// device, or several, ends the list.
pub fn select_visible(list: &str, uuids: &[String]) -> Result<Vec<usize>, RepeatedDevice> {
    let by_uuid = list.trim_start().starts_with("GPU-");
    let find = |entry: &str| match by_uuid {
        true => with_prefix(entry.trim(), uuids),
        false => ordinal(entry.trim()).filter(|&index| index < uuids.len()),
    };
    let mut shown = Vec::new();
    for index in list.split(',').map_while(find) {
        if shown.contains(&index) {
            return Err(RepeatedDevice);
        }
        shown.push(index);
    }
    Ok(shown)
}

/// As `strtoul` reads it: what follows the digits is ignored.
fn ordinal(entry: &str) -> Option<usize> {
    let entry = entry.strip_prefix('+').unwrap_or(entry);
    let digits = entry.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

fn with_prefix(entry: &str, uuids: &[String]) -> Option<usize> {
    let digits = |text: &str| Some(text.strip_prefix("GPU-")?.replace('-', "").to_lowercase());
    let prefix = digits(entry).filter(|prefix| !prefix.is_empty())?;
    let mut matches = (0..uuids.len())
        .filter(|&index| digits(&uuids[index]).is_some_and(|uuid| uuid.starts_with(&prefix)));
    matches.next().filter(|_| matches.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(list: &str) -> Result<Vec<usize>, RepeatedDevice> {
        select_visible(list, &[0xa1, 0xa2, 0xb3].map(|byte| uuid_text([byte; 16])))
    }

    #[test]
    fn entries_choose_and_order_until_one_is_invalid() {
        for (list, shown) in [
            ("2,0", &[2, 0][..]),
            (" 1 , 2", &[1, 2]),
            ("0,2,-1,1", &[0, 2]),
            ("1,7,0", &[1]),
            ("1gpu,", &[1]),
            ("", &[]),
            ("none", &[]),
            ("GPU-b,GPU-A2a2a2a2-a2", &[2, 1]),
            ("GPU-b,GPU-a,GPU-a1", &[2]),
            ("GPU-b,0", &[2]),
            ("GPU-", &[]),
        ] {
            assert_eq!(select(list).unwrap(), shown, "{list}");
        }
    }

    #[test]
    fn a_device_may_not_be_named_twice() {
        assert_eq!(select("0,1,0"), Err(RepeatedDevice));
    }
}
