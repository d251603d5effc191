struct vec2 {
    float x, y;
};

#ifdef FIXED
#define VEC2_API static inline
#else
#define VEC2_API
#endif

VEC2_API float distance_squared(const struct vec2 *a, const struct vec2 *b);

#if defined(FIXED) || defined(VEC2_IMPLEMENTATION)
VEC2_API float distance_squared(const struct vec2 *a, const struct vec2 *b)
{
    float dx = a->x - b->x, dy = a->y - b->y;
    return dx * dx + dy * dy;
}
#endif
