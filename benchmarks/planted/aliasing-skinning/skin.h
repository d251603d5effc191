struct vertex {
    float position[4];
    int bone;
};

/* Each bone is a 4x4 matrix, stored column by column. */
void skin(float *out, const struct vertex *mesh, const float *bones, int n);
