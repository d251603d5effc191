float correlate(const float *a, const float *b, int n)
{
    float sum = 0;
    int i = 0;
#ifdef FIXED
    float part[4] = {0};
    for (; i + 4 <= n; i += 4)
        for (int k = 0; k < 4; k++)
            part[k] += a[i + k] * b[i + k];
    sum = (part[0] + part[1]) + (part[2] + part[3]);
#endif
    for (; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}
