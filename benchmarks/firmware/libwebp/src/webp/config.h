/* Empty, so that libwebp uses no threads and no SIMD. */
