PACK_MODULES_image := libjpeg libpng
PACK_PACKAGES += libjpeg-dev libpng-dev
