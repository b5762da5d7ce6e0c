//! The letters of one batch, stored beside the table until Kafka has them.

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::{Block, Damaged};

const MAGIC: &[u8] = b"deltasift outbox";
const VERSION: u32 = 1;

#[derive(Debug, Clone, Default)]
pub struct Outbox {
    pub sections: Vec<Section>,
}

/// One source partition's letters.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Section {
    pub topic: String,
    pub partition: i32,
    /// The position at which the batch began.
    pub start: i64,
    pub previous_batch: i64,
    pub letters: u64,
    /// Their size before compression.
    pub bytes: u64,
    frame_lengths: Vec<usize>,
    #[serde(skip)]
    pub frames: Vec<Bytes>,
}

impl Section {
    pub fn new(topic: &str, partition: i32, start: i64, previous_batch: i64, blocks: Vec<Block>) -> Self {
        Self {
            topic: topic.to_owned(),
            partition,
            start,
            previous_batch,
            letters: blocks.iter().map(|block| block.records).sum(),
            bytes: blocks.iter().map(|block| block.bytes).sum(),
            frame_lengths: blocks.iter().map(|block| block.frame.len()).collect(),
            frames: blocks.into_iter().map(|block| block.frame).collect(),
        }
    }
}

impl Outbox {
    pub fn encode(&self) -> Bytes {
        let index = serde_json::to_vec(&self.sections).expect("sections are plain data");
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32_le(VERSION);
        bytes.put_u64_le(index.len() as u64);
        bytes.extend(index);
        self.sections.iter().flat_map(|section| &section.frames).for_each(|frame| bytes.extend_from_slice(frame));
        bytes.into()
    }

    pub fn decode(mut bytes: Bytes) -> Result<Self, Damaged> {
        if take(&mut bytes, MAGIC.len())? != MAGIC {
            return Err(Damaged::new("it is not an outbox"));
        }
        let version = take(&mut bytes, 4)?.get_u32_le();
        if version != VERSION {
            return Err(Damaged::new(format!("its format version is {version}, which needs a later deltasift")));
        }
        let length = take(&mut bytes, 8)?.get_u64_le() as usize;
        let mut sections: Vec<Section> = serde_json::from_slice(&take(&mut bytes, length)?).map_err(Damaged::new)?;
        for section in &mut sections {
            section.frames =
                section.frame_lengths.iter().map(|length| take(&mut bytes, *length)).collect::<Result<_, _>>()?;
        }
        Ok(Self { sections })
    }
}

fn take(bytes: &mut Bytes, length: usize) -> Result<Bytes, Damaged> {
    if length <= bytes.len() { Ok(bytes.split_to(length)) } else { Err(Damaged::new("it is cut short")) }
}
