/* The ops of this pack, each followed by a space. The core reads this, to know them without loading the pack. */
#define TN_TEXT_PACK_OPS                                                                                               \
  "Fingerprint RaggedCross RegexFullMatch RegexReplace SparseCross SparseCrossHashed SparseCrossV2 "                   \
  "StaticRegexFullMatch StaticRegexReplace StringLower StringToHashBucket StringToHashBucketFast "                     \
  "StringToHashBucketStrong StringUpper UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode UnicodeScript "           \
  "UnicodeTranscode "
