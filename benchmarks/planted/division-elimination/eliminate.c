/* Reduces the n by n matrix a to upper triangular form, without pivoting. */
void eliminate(int n, double a[n][n])
{
    for (int k = 0; k < n; k++) {
        double pivot = a[k][k];
        for (int row = k + 1; row < n; row++) {
            double lead = a[row][k];
#ifdef FIXED
            double factor = lead / pivot;
            for (int col = k; col < n; col++)
                a[row][col] -= a[k][col] * factor;
#else
            for (int col = k; col < n; col++)
                a[row][col] -= a[k][col] * lead / pivot;
#endif
        }
    }
}
