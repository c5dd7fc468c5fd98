//! PNM, PNG and JPEG pictures, with their Exif orientation.
#![no_main]

use corefield_fuzz::scratch_file;
use corefield_pictures::Picture;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(picture) = Picture::read(&scratch_file("picture", bytes)) {
        assert_eq!(
            picture.samples().len(),
            picture.width() * picture.height() * picture.channels()
        );
    }
});
