PACK_MODULES_text := re2 icu-uc
PACK_LIBS_text := -lfarmhash -lstdc++
PACK_PACKAGES += libre2-dev libicu-dev libfarmhash-dev
