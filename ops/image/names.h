/* The ops of this pack, each followed by a space. The core reads this, to know them without loading the pack. */
#define TN_IMAGE_PACK_OPS                                                                                              \
  "DecodeAndCropJpeg DecodeBmp DecodeGif DecodeImage DecodeJpeg DecodePng EncodeJpeg EncodeJpegVariableQuality "       \
  "EncodePng ExtractJpegShape "
