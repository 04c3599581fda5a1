//! The real engine on paused time, over a broker and a store that inject faults.
