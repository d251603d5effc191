/* ccache runs the preprocessor every time for a file with a header that mentions __TIME__. */
