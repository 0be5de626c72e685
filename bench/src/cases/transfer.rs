//! Copies between the host and the device.

use anyhow::{Result, bail, ensure};
use backend_api::prelude::*;

use super::{Bench, Measured};
use crate::floor::Traffic;
use crate::input::Input;
use crate::workload::{Op, Workload};

impl<D: Backend> Bench<D> {
    pub(super) fn transfer(&self, row: &Workload) -> Result<Measured> {
        let &[leaves, len] = row.shape() else { bail!("a transfer's shape is leaves x bytes") };
        let (stream, bytes) = (self.stream(), Input::noise(DType::U8, row.len()).bytes);
        let (up, down) = (Traffic::ToDevice(bytes.len()), Traffic::ToHost(bytes.len()));
        if leaves > 1 {
            let tuple = Literal::tuple(bytes.chunks(len).map(|leaf| leaf.to_vec().into()))?;
            let buffer = stream.upload_literal(&tuple)?;
            ensure!(stream.download_literal(&buffer)? == tuple, "the tuple came back changed");
            return match row.op {
                Op::ToDevice => self.time(up, || stream.upload_literal(&tuple)),
                Op::ToHost => {
                    self.time_whole(down, &mut || Ok(stream.download_literal(&buffer).map(drop)?))
                }
                op => bail!("{op} takes one leaf"),
            };
        }
        let (tensor, mut back) = (stream.upload(&bytes, [len])?, vec![0; len]);
        let measured = match row.op {
            Op::ToDevice => {
                stream.download_into(&tensor, &mut back)?;
                self.time(up, || stream.upload(&bytes, [len]))
            }
            // A download has waited when it returns.
            Op::ToHost => {
                self.time_whole(down, &mut || Ok(stream.download_into(&tensor, &mut back)?))
            }
            Op::ToVec => {
                back = stream.download(&tensor)?;
                self.time_whole(down, &mut || Ok(stream.download(&tensor).map(drop)?))
            }
            Op::PinnedToHost => {
                back.copy_from_slice(&stream.download_async(&tensor)?.wait()?);
                self.time_whole(down, &mut || {
                    Ok(stream.download_async(&tensor)?.wait().map(drop)?)
                })
            }
            _ => {
                let mut pinned = vec![stream.download_async(&tensor)?.wait()?];
                let mut upload = || {
                    let (tensor, transfer) = stream.upload_async(pinned.remove(0), [len])?;
                    transfer.wait().map(|buffer| pinned.push(buffer)).map(|()| tensor)
                };
                stream.download_into(&upload()?, &mut back)?;
                self.time_whole(up, &mut || Ok(upload().map(drop)?))
            }
        };
        ensure!(back == bytes, "the bytes came back changed");
        measured
    }
}
