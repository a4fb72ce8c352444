//! Slices of different sizes: `BACKEND[:INDEX]/SHARE+SHARE...`.

use std::fmt;
use std::str::FromStr;

use crate::{DeviceSpec, MAX_DEVICES, SpecError};

/// A device list, whose specs may give each slice its own share of the processor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceList {
    pub specs: Vec<DeviceSpec>,
    /// For each spec, the shares of its slices. A spec that has none is cut equally.
    pub shares: Vec<Vec<u32>>,
}

impl DeviceList {
    /// Each spec, with one share for each of its slices.
    pub fn iter(&self) -> impl Iterator<Item = (DeviceSpec, Vec<u32>)> {
        self.specs.iter().enumerate().map(|(index, &spec)| {
            let count = spec.slices as usize;
            let given = self.shares.get(index).filter(|given| given.len() == count);
            (spec, given.cloned().unwrap_or_else(|| vec![1; count]))
        })
    }
}

impl FromStr for DeviceList {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (mut equal, mut shares) = (Vec::new(), Vec::new());
        for (index, item) in text.split(',').enumerate() {
            let Some((processor, sum)) = item.split_once('/').filter(|(_, sum)| is_sum(sum)) else {
                equal.push(item.to_owned());
                continue;
            };
            let given = parse_shares(sum).ok_or_else(|| {
                let cause = format!(
                    "shares are whole numbers from 1 that add up to at most {MAX_DEVICES}, as in `3+1`"
                );
                SpecError::new(item, cause)
            })?;
            equal.push(format!("{processor}/{}", given.len()));
            shares.resize(index, Vec::new());
            shares.push(given);
        }
        let specs = DeviceSpec::parse_list(&equal.join(","))?;
        Ok(Self { specs, shares })
    }
}

/// A plus in front of a count is its sign.
fn is_sum(text: &str) -> bool {
    text.trim().rfind('+').is_some_and(|at| at > 0)
}

fn parse_shares(sum: &str) -> Option<Vec<u32>> {
    let share = |text: &str| text.trim().parse::<u8>().ok().filter(|&share| share > 0);
    let shares = sum.split('+').map(|text| share(text).map(u32::from));
    let shares: Vec<_> = shares.collect::<Option<_>>()?;
    (shares.iter().sum::<u32>() as usize <= MAX_DEVICES).then_some(shares)
}

impl fmt::Display for DeviceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |(spec, shares): (DeviceSpec, Vec<u32>)| {
            if shares.len() == 1 || shares.iter().all(|&share| share == 1) {
                return spec.to_string();
            }
            let shares: Vec<_> = shares.iter().map(ToString::to_string).collect();
            format!("{}/{}", DeviceSpec { slices: 1, ..spec }, shares.join("+"))
        };
        f.write_str(&self.iter().map(item).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_stay_with_their_spec() {
        let list: DeviceList = "nvidia:1/2, nvidia:0 / 3 + 1,cpu".parse().unwrap();
        let shares: Vec<_> = list.iter().map(|(_, shares)| shares).collect();
        assert_eq!(shares, [vec![1, 1], vec![3, 1], vec![1]]);
        assert_eq!(list.to_string(), "nvidia:1/2,nvidia:0/3+1,cpu");
    }

    #[test]
    fn bad_shares_are_refused() {
        for text in ["cpu/3+", "cpu/3+0", "cpu/3+x", "cpu/60+5", "cpu/1++1"] {
            let message = text.parse::<DeviceList>().unwrap_err().to_string();
            assert!(message.contains("shares are whole"), "{text}: {message}");
        }
    }
}
