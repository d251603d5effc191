struct star {
    float mass, x, y;
};

/* Cluster c holds the stars from first[c] up to, but not including, first[c + 1]. */
void take_moments(float *mass, float *x, float *y, const struct star *stars, const int *first,
                  int clusters);
